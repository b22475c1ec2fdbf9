#!/bin/sh
# Unpacks Debian 12's 32-bit OpenCL loader and PoCL into the folder $1, for test_32_bit.py. It installs nothing.
# Further arguments are more packages. The system needs gcc-multilib and pocl-opencl-icd.
set -eu
mkdir -p "$1"
root=$(realpath "$1")
shift
more=$*
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache"
cd "$work"
set -- -q -o APT::Architectures::=i386 -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache"
apt-get "$@" update
for package in ocl-icd-libopencl1 libpocl2 libclang-cpp15 libllvm15 libhwloc15 libudev1 libedit2 libbsd0 libmd0 \
  libtinfo6 libffi8 libxml2 libicu72 libz3-4 zlib1g liblzma5 libatomic1; do
  set -- "$@" "$package:i386"
done
apt-get download "$@" libpocl2-common $more
for file in ./*.deb; do dpkg -x "$file" "$root"; done
