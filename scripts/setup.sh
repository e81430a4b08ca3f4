# shellcheck shell=bash
# Set-up that the scripts beside this file share. It writes only to standard error, and does
# nothing that is already done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/.venv
pythons=${XDG_CACHE_HOME:-$HOME/.cache}/orchestrator-pythons

# Trust what the system trusts, such as a company proxy's certificate.
export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1}

has() { command -v "$1" >/dev/null; }

is_debian() { grep -qsx ID=debian /etc/os-release; }

fail() {
    echo "$1" >&2
    exit 2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        fail "Run this as root, then try again: $*"
    fi
}

install_packages() {
    echo "Installing system packages: $*"
    if has apt-get; then
        # One unreachable source fails the update, though the packages may come from another.
        if [ "$(id -u)" = 0 ] || has sudo; then as_root apt-get update -qq || true; fi
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    elif has dnf; then
        as_root dnf install -qy "$@"
    elif has brew; then
        brew install "$@"
    else
        fail "Found no apt-get, dnf or brew. Install these, then try again: $*"
    fi
} >&2

# Runs a `uv pip` command with pip's indexes and certificates, which uv does not read by itself.
as_pip_would() { "$venv/bin/python" -I "$root/orchestrator/config/pip_settings.py" "$@"; }

find_python() {
    local name
    for name in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "Python 3.11 or later is needed. Install it, or set PYTHON to its path."
}

version_of() { "$1" -c 'import sysconfig; print(sysconfig.get_python_version())' 2>/dev/null; }

# Prints the path of this version of Python, if the machine has it.
locate_python() {
    local name pyenv=${PYENV_ROOT:-$HOME/.pyenv}
    for name in "${PYTHON:-}" "python$1" python3 "$pyenv/versions/$1".*/bin/python \
        "$pythons/$1/bin/python" "$pythons/cpython-$1".*/bin/python3; do
        if [ "$(version_of "$name")" = "$1" ]; then
            "$name" -c 'import sys; print(sys._base_executable)'
            return
        fi
    done
    return 1
}

install_python() {
    echo "Installing Python $1 into $pythons"
    if has micromamba; then
        micromamba create --quiet --yes --prefix "$pythons/$1" --channel conda-forge \
            --override-channels "python=$1" pip && return
    fi
    need_uv
    "$venv/bin/uv" python install --no-bin --install-dir "$pythons" "$1"
} >&2

# Prints the path of this version of Python, after installing it if need be.
need_python() {
    locate_python "$1" || { install_python "$1" && locate_python "$1"; } ||
        fail "Python $1 is needed. Install it, or set PYTHON to its path."
}

# Whether the environment can be used. A checkout that was moved or copied has the old path in it.
is_venv_sound() {
    [ -x "$venv/bin/python" ] && [ -x "$venv/bin/uv" ] && grep -qF "$venv" "$venv/bin/activate" &&
        { [ -z "${PYTHON:-}" ] || [ "$(version_of "$venv/bin/python")" = "$(version_of "$PYTHON")" ]; }
}

# Makes an environment that holds only the locked uv, with whichever installer there is.
make_venv() {
    local python uv
    local -x PIP_DISABLE_PIP_VERSION_CHECK=1
    python=$(find_python)
    uv=$(grep '^uv==' "$root/requirements.lock")
    "$python" -m venv --clear --without-pip "$venv"
    if has uv && as_pip_would uv pip install --quiet --python "$venv" "$uv"; then
        return
    elif "$python" -m pip --python "$venv" --version >/dev/null 2>&1; then
        "$python" -m pip --python "$venv" install --quiet "$uv"
        return
    fi
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        # Debian and Ubuntu ship this part of Python apart.
        install_packages "python$(version_of "$python")-venv"
    fi
    "$venv/bin/python" -m ensurepip >/dev/null
    "$venv/bin/python" -m pip install --quiet "$uv"
}

need_uv() { is_venv_sound || make_venv; } >&2

install_locked() {
    local what=(--requirement "$root/requirements.lock" --editable "$root")
    as_pip_would "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv" \
        "${what[@]}" && return
    echo "Trying pip, which may have a way to the index that uv has not."
    if "$venv/bin/python" -m ensurepip >/dev/null 2>&1; then
        "$venv/bin/python" -m pip install --quiet "${what[@]}"
    else
        "$(find_python)" -m pip --python "$venv" install --quiet "${what[@]}"
    fi
}

install_lowest() {
    local tools='^(aiosmtpd|freezegun|playwright|pytest|pytest-timeout|pytest-xdist|time-machine)=='
    local install=(as_pip_would "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv")
    make_venv # afresh, as what is installed already would count as good enough
    grep -E "$tools" "$root/requirements.lock" | "${install[@]}" --requirement -
    "${install[@]}" --resolution lowest-direct --upgrade --only-binary :all: \
        --requirement "$root/pyproject.toml" --extra datadog --extra otel --editable "$root"
}

# The argument names the function that installs the packages.
need_venv() {
    local stamp=$venv/installed-from wanted
    # A second terminal waits for the first one's set-up.
    if has flock; then flock 9 || true; fi
    wanted="$root $(cat "$root/requirements.lock" "$root/pyproject.toml" | cksum)"
    if is_venv_sound && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then return; fi
    echo "Setting up $venv. This is done once, and takes up to a minute."
    need_uv
    "${1:-install_locked}"
    compile_source
    echo "$wanted" >"$stamp"
} >&2 9<"$root/scripts/setup.sh"

# Where PYTHONDONTWRITEBYTECODE is set, each process would compile our source anew.
compile_source() { "$venv/bin/python" -m compileall -q "$root/orchestrator" "$root/workers"; } >&2

need_servers() {
    local missing
    missing=$("$venv/bin/python" -P -c \
        'from orchestrator.standalone.servers import programs; print(*programs.missing_packages())')
    # shellcheck disable=SC2086
    if [ -n "$missing" ]; then install_packages $missing; fi
}

need_test_programs() {
    compile_source
    need_servers
    has git || install_packages git
    has npm || install_packages npm # for pyright
    # Debian puts these two in sbin, which only root has on its PATH.
    PATH=$PATH:/usr/sbin has pgbouncer || install_packages pgbouncer
    PATH=$PATH:/usr/sbin has nginx || install_packages nginx
    has chromium-headless-shell || has chromium || has chromium-browser || has google-chrome ||
        [ -n "${CHROMIUM:-}" ] ||
        install_packages "$(if is_debian; then echo chromium-headless-shell; else echo chromium; fi)"
    has firefox-esr || has firefox || [ -n "${FIREFOX:-}" ] ||
        install_packages "$(if has apt-get; then echo firefox-esr; else echo firefox; fi)"
}
