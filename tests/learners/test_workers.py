import pytest
import torch

from hawkesdl.errors import ConfigError
from hawkesdl.learners.training.workers import choose_device, full_precision, workers


@pytest.fixture
def unsupported_gpu(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    choose_device.cache_clear()
    yield
    choose_device.cache_clear()


def test_auto_uses_the_cpu_where_torch_has_no_kernels_and_says_so_once(unsupported_gpu, capsys):
    assert choose_device("auto") == choose_device("auto") == torch.device("cpu")
    (notice,) = capsys.readouterr().err.splitlines()
    assert "no kernel image" in notice
    assert "the CPU is used" in notice


def test_cuda_is_refused_where_torch_has_no_kernels(unsupported_gpu):
    with pytest.raises(ConfigError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")


def rounds_to_tf32():
    cudnn = torch.backends.cudnn
    return cudnn.rnn.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32


def test_cudnn_keeps_full_precision_until_the_last_work_ends_and_the_users_setting_returns():
    assert rounds_to_tf32()
    with pytest.raises(ZeroDivisionError), full_precision:
        with workers(1) as team:
            assert not team.run(rounds_to_tf32)
        assert not rounds_to_tf32()
        raise ZeroDivisionError
    assert rounds_to_tf32()
    assert torch.backends.cudnn.allow_tf32
