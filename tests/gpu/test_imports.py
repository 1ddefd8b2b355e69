import subprocess
import sys


def test_the_gpu_tests_and_benchmark_need_only_torch_numpy_and_scipy():
    refused = ["pydantic", "pyarrow", "yaml", "ray", "pytest", "netCDF4", "h5py", "psutil", "pandas"]
    code = f"""
import sys, unittest
sys.modules.update(dict.fromkeys({refused}))
unittest.main("tests.gpu.test_device", "ScanOnTheCpu.test_counts_get_the_cpus_corrections_and_fault_codes")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 1 test" in done.stderr
