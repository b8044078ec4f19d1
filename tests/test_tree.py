import subprocess
import sys


def test_a_bare_import_is_light_and_reaches_the_public_modules():
    code = "import sys, rlx; assert 'torch' not in sys.modules; rlx.algorithms, rlx.ranges"
    subprocess.run([sys.executable, "-c", code], check=True)
