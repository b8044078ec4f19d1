import subprocess
import sys

from helpers import REPOSITORY


def test_no_package_but_the_command_line_has_more_than_18_modules():
    packages = [path.parent for path in REPOSITORY.glob("rlx/**/__init__.py")]
    sizes = {package.name: len(list(package.glob("[!_]*.py"))) for package in packages}
    assert {name for name, size in sizes.items() if size > 18} <= {"cli"}


def test_a_bare_import_is_light_and_reaches_the_public_modules():
    code = "import sys, rlx; assert 'torch' not in sys.modules; rlx.algorithms, rlx.ranges"
    subprocess.run([sys.executable, "-c", code], check=True)
