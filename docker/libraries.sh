#!/bin/sh
# libraries.sh FILE...: names the Debian packages whose libraries these load.
# The names change from one release to the next.
set -eu

objdump -p "$@" | awk '$1 == "NEEDED" { print "*/" $2 }' | xargs dpkg -S |
    cut -d: -f1 | sort -u
