"""Write pretrained networks as ONNX graphs. Only a first start or an export imports this."""
