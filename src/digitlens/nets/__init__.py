"""Network architectures, the training loop and ONNX export: the only home of PyTorch."""
