#!/bin/sh
# Usage: make_aarch64_python.sh FOLDER HOST_PYTHON REQUIREMENT...
#
# Makes a new FOLDER: a virtual environment whose Python is Debian's for arm64, run by qemu. The
# packages are only unpacked there, so this needs no root and leaves the system's own as they are.
set -eu

for tool in apt-get qemu-aarch64 aarch64-linux-gnu-g++; do
    command -v $tool >/dev/null || {
        echo "$tool is missing. This needs Debian, and" \
            "\`apt-get install qemu-user g++-aarch64-linux-gnu\`." >&2
        exit 1
    }
done

mkdir "$1"
folder=$(cd "$1" && pwd)
host_python=$2
shift 2

apt_for_arm() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt" \
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true "$@"
}

mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial" "$folder/bin"
apt_for_arm update
apt_for_arm install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
for package in "$folder"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder/root"
done
rm -r "$folder/apt"
# qemu looks for the loader in /lib, which newer packages leave to a link that is in none of them.
test -e "$folder/root/lib" || ln -s usr/lib "$folder/root/lib"

# With `-0`, this script is `sys.executable`, so the tests' subprocesses are emulated too.
cat >"$folder/bin/python" <<END
#!/bin/sh
exec qemu-aarch64 -L "$folder/root" -0 "$folder/bin/python" "$folder/root/usr/bin/python3" "\$@"
END
chmod +x "$folder/bin/python"
echo "home = $folder/root/usr/bin" >"$folder/pyvenv.cfg"
echo "include-system-site-packages = false" >>"$folder/pyvenv.cfg"

version=$("$folder/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
glibc=$("$folder/bin/python" -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])')
platforms=$(seq --format=--platform=manylinux_2_%g_aarch64 17 "$glibc")
"$host_python" -m pip install --quiet --no-compile --only-binary=:all: --python-version "$version" \
    --platform=manylinux2014_aarch64 $platforms \
    --target "$folder/lib/python$version/site-packages" "$@"
