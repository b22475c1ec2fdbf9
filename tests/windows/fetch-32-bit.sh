#!/bin/sh
# Makes a Wine that also runs 32-bit programs in the folder $1, for test_windows_shim.py. It installs nothing.
# Debian's wine32 and PoCL for i386 would replace 64-bit packages, so they are unpacked beside a copy of its wine64.
set -eu
"$(dirname "$0")/../programs/fetch-32-bit.sh" "$1" wine32:i386 libwine:i386
cd "$1"
wide=$PWD/usr/lib/x86_64-linux-gnu/wine narrow=$PWD/usr/lib/i386-linux-gnu/wine
mkdir -p "$wide"
cp -a /usr/lib/x86_64-linux-gnu/wine/x86_64-* "$wide"
cp /usr/lib/wine/wine64 /usr/lib/wine/wineserver64 usr/lib/wine/
cp -rn /usr/share/wine usr/share/
cp /usr/lib/x86_64-linux-gnu/wine/i386-windows/zlib1.dll "$narrow/i386-windows/" # which the package makes as it is installed
ln -sf wineserver64 usr/lib/wine/wineserver
# Wine's way to the drivers of Linux, under a name that is no loader's. narrow/bridge.c uses it.
cp "$narrow/i386-windows/opencl.dll" "$narrow/i386-windows/linuxcl.dll"
cp "$narrow/i386-unix/opencl.so" "$narrow/i386-unix/linuxcl.so"

export WINEPREFIX="$PWD/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml="
usr/lib/wine/wine64 winecfg -v win10 </dev/null >/dev/null 2>&1
usr/lib/wine/wineserver -k || true
cp -lf "$narrow"/i386-windows/*.dll "$narrow"/i386-windows/*.exe prefix/drive_c/windows/syswow64/
rm prefix/drive_c/windows/sys*/opencl.dll # as on a machine that has never had a driver
