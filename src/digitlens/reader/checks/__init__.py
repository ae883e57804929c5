"""From recognised cells and fields to the variables of `digitlens.constraints`, and from its verdicts back."""
