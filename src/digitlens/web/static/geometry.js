// Geometry of boxes, which are [left, top, width, height], and of points, which are {x, y}.

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const areBoxesEqual = (first, second) => first.every((value, index) => value === second[index]);

export const getCentre = ([left, top, width, height]) => ({ x: left + width / 2, y: top + height / 2 });

/** Return the corners clockwise from the top left. */
export const getCorners = ([left, top, width, height]) => [
  { x: left, y: top },
  { x: left + width, y: top },
  { x: left + width, y: top + height },
  { x: left, y: top + height },
];

export const computeDistance = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);

export const containsPoint = ([left, top, width, height], { x, y }, margin = 0) =>
  x >= left - margin && x <= left + width + margin && y >= top - margin && y <= top + height + margin;

export const doBoxesOverlap = ([left, top, width, height], other) =>
  left <= other[0] + other[2] && other[0] <= left + width && top <= other[1] + other[3] && other[1] <= top + height;

/** Return the element of `entries` whose `box` contains the centre of `box`. If several do, the nearest centre wins. */
export function findNearestBox(entries, box, margin = 0) {
  const point = getCentre(box);
  const computeOffset = (entry) => computeDistance(getCentre(entry.box), point);
  const candidates = entries.filter((entry) => containsPoint(entry.box, point, margin));
  return candidates.sort((first, second) => computeOffset(first) - computeOffset(second))[0];
}

/** Mirrors the server's `is_contained`. */
export function isMostlyInside(box, container) {
  const computeOverlap = (axis) =>
    Math.max(
      0,
      Math.min(box[axis] + box[axis + 2], container[axis] + container[axis + 2]) - Math.max(box[axis], container[axis]),
    );
  return computeOverlap(0) * computeOverlap(1) >= 0.6 * box[2] * box[3];
}

/** Return the bounding box of `boxes`, which must not be empty. */
export function enclose(boxes) {
  const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...boxes.map((box) => box[axis] + box[axis + 2])));
  return [left, top, right - left, bottom - top];
}

/** Transform a box by a DOMMatrix whose rotation is a multiple of 90 degrees, then pad it by `margin`. */
export function transformBox({ a, b, c, d, e, f }, [left, top, width, height], margin = 0) {
  const [x, y] = [a * left + c * top + e, b * left + d * top + f];
  const [dx, dy] = [a * width + c * height, b * width + d * height];
  return [
    Math.min(x, x + dx) - margin,
    Math.min(y, y + dy) - margin,
    Math.abs(dx) + 2 * margin,
    Math.abs(dy) + 2 * margin,
  ];
}
