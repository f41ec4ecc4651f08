#!/bin/sh
# module-for.sh SOURCE NGINX: builds the module to fit that nginx program,
# from the source of the same version, and checks that it loads.
set -eu

source=$1
PATH=$PATH:/usr/sbin:/usr/local/sbin:/usr/local/nginx/sbin

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

nginx=$(command -v "$2") ||
    fail "there is no program \"$2\"" "name it with NGINX_BIN=/path/to/nginx"
about=$("$nginx" -V 2>&1)
version=$(echo "$about" | sed -n 's|^nginx version: [^/]*/\([0-9.]*\).*|\1|p')
wanted="unpack the source of nginx $version, and name it with NGINX_SRC=dir"

header=$source/src/core/nginx.h
[ -f "$header" ] || fail "there is no nginx source in $source" "$wanted"
found=$(sed -n 's/^#define NGINX_VERSION *"\(.*\)"/\1/p' "$header")
[ "$found" = "$version" ] ||
    fail "$nginx is version $version, but $source holds $found" "$wanted"

case $about in
*--with-openssl=*)
    fail "$nginx has an OpenSSL of its own, which a module cannot share" \
        "use an nginx that is built on the system's OpenSSL"
    ;;
esac

build=build/nginx-$version
module=$PWD/$build/ngx_http_hookwell_module.so
set -- module "BUILD=$build" "NGINX_SRC=$source"

# Without --with-compat, nginx's structures depend on its features.
case $about in
*--with-compat*) ;;
*) set -- "$@" "NGINX_FEATURES=$(echo "$about" | tr ' ' '\n' |
    grep -Ex -- '--with(out)?-[a-z0-9_-]+(=dynamic)?' | xargs)" ;;
esac
"${MAKE:-make}" -s "$@"

cat > "$build/check.conf" << END
load_module "$module";
error_log stderr;
pid check.pid;
events {}
END
"$nginx" -tq -e stderr -p "$PWD/$build" -c check.conf ||
    fail "$nginx does not load the module" \
        "rebuild that nginx with --with-compat or --add-dynamic-module=$PWD"

echo "This loads into $nginx ($version):"
echo "$module"
