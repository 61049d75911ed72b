# shellcheck shell=bash
# Installs the programs that checks and tests run, skipping those that are there. Source it.
# Debian's packages go where apt puts them; all others go into $DOOR_TEST_TOOLS.

export DOOR_TEST_TOOLS=${DOOR_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/necessary-door-tests}
export PATH=$DOOR_TEST_TOOLS/bin:$PATH:/usr/sbin
mkdir -p "$DOOR_TEST_TOOLS/bin"

# from_debian PROGRAM=PACKAGE...
from_debian() {
    local pair missing=() as_root=()
    for pair in "$@"; do
        command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    # A Docker engine may be running here: nothing named is upgraded, and nothing is removed to make room.
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends --no-upgrade --no-remove "${missing[@]}" >/dev/null
}

# from_conda_forge PROGRAM [PACKAGE] [PATH]: by default, the package of the same name. With PATH, only the program
# there will do, and not one of that name, which may be a version manager's stand-in.
from_conda_forge() {
    command -v "${3:-$1}" >/dev/null && return
    command -v micromamba >/dev/null || {
        echo "$1 is missing. Install it, or install micromamba so that this script can" >&2
        return 1
    }
    micromamba create -q -y -p "$DOOR_TEST_TOOLS/$1" -c conda-forge "${2:-$1}" >/dev/null
    ln -sf "../$1/bin/$1" "$DOOR_TEST_TOOLS/bin/"
}

# conda_environment NAME PACKAGE...: programs that are not put on the path, where `door init` would find them.
conda_environment() {
    local folder=$DOOR_TEST_TOOLS/$1
    shift
    [[ -f $folder/packages && $(<"$folder/packages") == "$*" ]] && return
    micromamba create -q -y -p "$folder" -c conda-forge "$@" >/dev/null
    echo "$*" >"$folder/packages"
}

# debian_mirror [ENDING]: where this machine's apt gets its own suite, or the one with that ending.
debian_mirror() {
    # shellcheck disable=SC2016  # apt fills this in
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk -v suite="^(bookworm|trixie)${1:-}$" '$2 ~ suite && !found { found = $1 } END { print found }'
}

# debian_root NAME SUITE [PACKAGE,...]: NAME.tar, a root file system like that of Debian's images. It has the last
# point release and no later update, so it is outdated as images are.
debian_root() {
    local archive=$DOOR_TEST_TOOLS/$1.tar root key=/usr/share/keyrings/debian-archive-keyring.gpg
    [[ -f $archive ]] && return
    root=$(mktemp -d)
    chmod 755 "$root"
    mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/fast"
    debootstrap --variant=minbase ${3:+"--include=$3"} "$2" "$root" "$(debian_mirror)" >/dev/null
    rm -f "$root"/etc/apt/sources.list "$root"/var/cache/apt/archives/*.deb
    printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n\n' \
        "$(debian_mirror)" "$2 $2-updates" $key "$(debian_mirror -security)" "$2-security" $key \
        >"$root/etc/apt/sources.list.d/debian.sources"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    tar --create --file "$archive.part" --directory "$root" --exclude='./dev/*' .
    mv "$archive.part" "$archive"
    rm -r "$root"
}

debian_root_with_compilers() {
    debian_root debian-12-compilers bookworm \
        g++,make,libssl-dev,zlib1g-dev,libsqlite3-dev,libxml2-dev,libcurl4-openssl-dev,libexpat1-dev
}

# from_debian_13 NAME PACKAGE...: unpacked into a folder of their own, and not installed. They come from this
# machine's mirror, by way of package lists that its own apt never sees.
from_debian_13() {
    local folder=$DOOR_TEST_TOOLS/$1 work mirror package
    shift
    [[ -d $folder ]] && return
    work=$(mktemp -d "$folder.XXXXXX")
    mkdir -p "$work/lists/partial"
    mirror=$(debian_mirror)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror trixie main" \
        >"$work/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
    "${apt[@]}" update
    (cd "$work" && "${apt[@]}" download "${@/%//trixie}")
    for package in "$work"/*.deb; do
        dpkg-deb --extract "$package" "$work/files"
    done
    mv "$work/files" "$folder"
    rm -r "$work"
}

# The Python package's dependencies and both harnesses, for mypy and for its own tests. Harbor needs Python 3.12.
# The real tier installs the wheel with the same versions, from uv's cache.
install_harnesses() {
    local folder=$DOOR_TEST_TOOLS/harnesses
    local wanted=(inspect-ai==0.3.298 harbor==0.25.0 tomlkit==0.15.3 pytest==9.2.0 types-pyyaml==6.0.12.20261226)
    from_conda_forge python3.12 python=3.12 "$DOOR_TEST_TOOLS/python3.12/bin/python"
    from_pypi uv uv uv==0.13.15
    [[ -f $folder/requirements && $(<"$folder/requirements") == "${wanted[*]}" ]] && return
    uv venv --quiet --no-config --clear --python "$DOOR_TEST_TOOLS/python3.12/bin/python" "$folder"
    uv pip install --quiet --python "$folder" "${wanted[@]}"
    uv pip freeze --quiet --python "$folder" >"$folder/versions.txt"
    echo "${wanted[*]}" >"$folder/requirements"
}

# from_pypi NAME 'PROGRAM...' REQUIREMENT...: an environment of its own, with these programs put on the path.
from_pypi() {
    local name=$1 programs=$2 program folder=$DOOR_TEST_TOOLS/$1
    shift 2
    [[ -f $folder/requirements && $(<"$folder/requirements") == "$*" ]] && return
    python3 -m venv --without-pip "$folder"
    python3 -m pip --python "$folder/bin/python" install --quiet --no-compile "$@"
    for program in $programs; do
        ln -sf "../$name/bin/$program" "$DOOR_TEST_TOOLS/bin/"
    done
    echo "$*" >"$folder/requirements"
}
