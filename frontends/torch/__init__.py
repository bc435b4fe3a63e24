"""PyTorch models, by way of torch's own ONNX exporter. It needs the extra `torch`."""
