# shellcheck shell=bash
# What the scripts share: the package lists, the builds and MPI's environment.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config openmpi-bin libopenmpi-dev
    libhwloc-dev libpmix-dev libfabric-dev libfabric-bin libibverbs-dev librdmacm-dev
    ibverbs-providers libdw-dev)
plain_test_packages=("${build_packages[@]}" python3-pytest python3-pytest-xdist libcmocka-dev iproute2
    nftables)
test_packages=("${plain_test_packages[@]}" spin valgrind
    qemu-system-x86 busybox-static cpio kmod xz-utils tcpdump ibverbs-utils chromium
    slurmctld slurmd slurm-client munge lmod man-db python3-mpi4py g++ gfortran)
# shellcheck disable=SC2034 # for scripts/lint
lint_packages=("${test_packages[@]}" clang-format clang-tidy libclang-rt-dev shellcheck mypy)

# The tests need Python 3.11 and pytest 7.
python=${TERN_PYTHON:-/usr/bin/python3}

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo FI_TCP_IFACE=lo

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}

install_missing() {
    if ! command -v apt-get >/dev/null; then
        say "no apt-get here, so assuming the equivalents of these Debian packages: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        command -v sudo >/dev/null || die "no sudo here. As root: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    # One unreachable source need not keep the others' packages out.
    "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the lists at hand"
    # Another of these scripts, or a new machine's own upgrades, may be installing just now.
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install -qq -y --no-install-recommends --no-remove "${missing[@]}" >&2
}

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 && return
    tail -n 60 "$log" >&2
    die "failed: $* (all of its output is in $log)"
}

generate_configure() {
    [[ ! -e config.status ]] ||
        die "the source tree is configured in place, which rules out builds under build/." \
            "Run 'make distclean' in $PWD first."
    mkdir -p build
    quietly build/autogen.log ./autogen.sh
}

# configure_build NAME [OPTION...]: configures build/NAME unless it already has these options.
configure_build() {
    local folder=$PWD/build/$1
    shift
    local options=("--prefix=$folder/prefix" "$@")
    # configure's findings depend on the installed packages too.
    local stamp
    stamp="${options[*]} $(pkg-config --modversion cmocka libfabric libdw 2>/dev/null || true)"
    [[ -e $folder/Makefile && $(cat "$folder/options" 2>/dev/null) == "$stamp" ]] && return
    rm -rf "$folder"
    mkdir -p "$folder"
    quietly "$folder/configure.log" env -C "$folder" ../../configure "${options[@]}"
    echo "$stamp" >"$folder/options"
}

# make_build NAME [TARGET...]
make_build() {
    local folder=build/$1
    shift
    say "building in $folder"
    quietly "$folder/make.log" make -C "$folder" -j "$(nproc)" "$@"
}

# run_tests NAME [ARGUMENT...]: becomes pytest, on build/NAME.
run_tests() {
    TERN_BUILD=$PWD/build/$1 exec "$python" -m pytest -c test/pytest.ini --rootdir=. \
        -o testpaths=test -n 2 --dist loadgroup "${@:2}"
}
