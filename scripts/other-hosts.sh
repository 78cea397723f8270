# shellcheck shell=bash
# What check-hosts and check-cuda share: getting another Open MPI, and testing a build for it.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

cache=${XDG_CACHE_HOME:-~/.cache}/tern/hosts

# These are the sources of Debian 12's and 13's packages.
declare -A checksums=(
    [4.1.4]=ddaee7dbdb01eb4fab1fda5b5e03e8bbff026711806c095c1f39bb410f99f263
    [5.0.7]=97f10c04e9b9a1771db3fd005009e4c07afa3ce739f940e41eb0fc7397cb9473
)

source_url() {
    echo "http://deb.debian.org/debian/pool/main/o/openmpi/openmpi_$1.orig.tar.xz"
}

# source_of VERSION: prints the path of the tarball.
source_of() {
    local tarball=$cache/openmpi-$1.tar.xz
    sha256sum --check --status <<<"${checksums[$1]} $tarball" 2>/dev/null || {
        curl -fsSL -o "$tarball" "$(source_url "$1")"
        sha256sum --check --quiet <<<"${checksums[$1]} $tarball" >&2
    } || die "cannot get the source of Open MPI $1"
    echo "$tarball"
}

# conda_environment NAME PACKAGE...
conda_environment() {
    command -v micromamba >/dev/null || die "conda-forge's packages need micromamba on PATH"
    [[ -e $cache/$1/done ]] || micromamba create -q -y -p "$cache/$1" -c conda-forge "${@:2}"
    touch "$cache/$1/done"
}

conda_open_mpi() {
    conda_environment "conda-$1" "openmpi=$1" mpi4py
}

# build_for NAME PREFIX_OF_OPEN_MPI [OPTION...]
build_for() {
    configure_build "$1" --enable-werror --with-mpi="$2" "${@:3}"
    make_build "$1" test-programs
    make_build "$1" install
}

# test_on NAME PREFIX_OF_OPEN_MPI ARGUMENT...: becomes pytest.
test_on() {
    PATH=$2/bin:$PATH TERN_SANITIZED_BUILD='' TERN_RACE_CHECKED_BUILD='' run_tests "$1" "${@:3}"
}

# test_on_conda VERSION ARGUMENT...: becomes pytest.
test_on_conda() {
    conda_open_mpi "$1"
    build_for "conda-$1" "$cache/conda-$1" --with-mpi-source="$(source_of "$1")"
    test_on "conda-$1" "$cache/conda-$1" "${@:2}"
}
