"""Build settings that pyproject.toml cannot express: the mock's C library and the data directories."""

from pathlib import Path

from setuptools import Extension, find_packages, setup

DATA_PACKAGES = {f"hil.shipped.{directory}": directory for directory in ("configs", "firmware", "policies")}


def find_files(pattern):
    return sorted(path.as_posix() for path in Path().glob(pattern))


setup(
    packages=[*find_packages(include=["hil", "hil.*"]), *DATA_PACKAGES],
    package_dir=DATA_PACKAGES,
    package_data={"hil": ["py.typed", "**/*.html", "**/*.css"]}
    | {package_name: ["**/*"] for package_name in DATA_PACKAGES},
    ext_modules=[
        # Optional: without a compiler, everything except the mock still works.
        Extension(
            "hil.mock._core",
            sources=find_files("firmware/core/*.c") + find_files("firmware/host/*.c"),
            depends=find_files("firmware/core/*.h"),
            optional=True,
        )
    ],
)
