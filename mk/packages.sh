#!/bin/sh
# packages.sh GROUP...: installs the Debian packages that are missing.
#
# Debian starts and enables the servers that it installs, and loads new
# modules into the system's nginx. We want only the programs, so all that is
# prevented or undone.
set -eu

# PACKAGE=PATH is not needed when something else has provided PATH.
build='make gcc libc6-dev pkg-config nginx-dev libpq-dev libhiredis-dev
    libjansson-dev libssl-dev libcurl4-openssl-dev libmicrohttpd-dev
    libinih-dev'
demo="$build nginx redis-server postgresql=/usr/lib/postgresql/*/bin/postgres
    python3-redis python3-psycopg2 python3-h2 python3-cryptography curl tzdata"
test="$demo libcmocka-dev python3-pytest python3-pytest-xdist
    python3-pytest-timeout pgbouncer libnginx-mod-nchan
    libfaketime prometheus=/usr/bin/promtool"
lint="$build libcmocka-dev clang-format clang-tidy flake8 shellcheck"
deb="$build build-essential debhelper pkgconf"
fuzz="$build clang libclang-rt-dev"
bench="$demo libnginx-mod-http-lua lua-nginx-redis nghttp2-client
    nodejs=/usr/bin/node npm=/usr/bin/npm"

policy=/usr/sbin/policy-rc.d
no_cluster=/etc/postgresql-common/createcluster.d/hookwell.conf

fail() {
    echo "$*" >&2
    exit 1
}

present() {
    # shellcheck disable=SC2086 # PATH may be a pattern
    case $1 in *=*) ls ${1#*=} > /dev/null 2>&1 && return ;; esac
    dpkg-query -W -f '${db:Status-Status}\n' "${1%%=*}" 2> /dev/null |
        grep -qx installed
}

enabled() {
    find /etc/nginx/modules-enabled /etc/systemd/system/multi-user.target.wants \
        -type l 2> /dev/null || true
}

restore() {
    rm -f "$policy" "$no_cluster"
    if [ -e "$policy.hookwell" ]; then
        mv "$policy.hookwell" "$policy"
    fi
    enabled | grep -vxF "$enabled_before" | xargs -r rm
}

install() {
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    set -- install -y -qq --no-install-recommends --no-remove "$@"
    apt-get update -qq
    upgrades=$(apt-get --simulate "$@" | sed -En \
        's/^Inst ((nginx|redis|postgresql|pgbouncer)[^ ]*) \[.*/\1/p' | xargs)
    [ -z "$upgrades" ] ||
        fail "That would upgrade this machine's $upgrades: do so first."

    enabled_before=$(enabled; echo -)
    if [ -e "$policy" ] && [ ! -e "$policy.hookwell" ]; then
        mv "$policy" "$policy.hookwell"
    fi
    trap restore EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' > "$policy"
    chmod 755 "$policy"
    mkdir -p "${no_cluster%/*}"
    echo 'create_main_cluster = false' > "$no_cluster"
    apt-get "$@"
}

if [ "$1" = --install ]; then
    shift
    install "$@"
    exit
fi

if ! command -v apt-get > /dev/null; then
    echo "No apt-get here: assuming that what $0 lists is installed." >&2
    exit
fi

missing=$(for group; do
    case $group in
    build) echo "$build" ;;
    demo) echo "$demo" ;;
    test) echo "$test" ;;
    lint) echo "$lint" ;;
    deb) echo "$deb" ;;
    fuzz) echo "$fuzz" ;;
    bench) echo "$bench" ;;
    *) fail "$0: no group named $group" ;;
    esac
done | xargs -n1 | sort -u | while read -r package; do
    present "$package" || echo "${package%%=*}"
done | xargs)
[ -n "$missing" ] || exit 0

echo "Installing missing packages (no server is started): $missing"
sudo=
if [ "$(id -u)" != 0 ]; then
    sudo=$(command -v sudo) ||
        fail "That needs root or sudo. As root, run: $0 $*"
fi
# shellcheck disable=SC2086 # a list of words
$sudo "$0" --install $missing
