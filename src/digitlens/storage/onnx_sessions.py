"""Creates ONNX Runtime sessions that read no other file and report no telemetry."""

import onnxruntime

# For what ORT_DISABLE_TELEMETRY doesn't reach: Windows' event tracing, and a program that imported onnxruntime first.
onnxruntime.disable_telemetry_events()


def open_session(onnx_model: bytes) -> onnxruntime.InferenceSession:
    """Return a CPU session for the serialised `onnx_model`, which is refused if it names external data.

    Each `run` uses one thread and runs may be concurrent, since whole inputs parallelise better than operators.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would cache an allocation plan for every input shape.
    options.log_severity_level = 4
    # External data would be loaded from the current directory. No path exists below a regular file such as this one.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
    return onnxruntime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"])
