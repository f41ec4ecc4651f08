#!/bin/sh
# dump.sh PROGRAM: prints its version, its --help, and each command's --help.
set -eu

"$1" --version
"$1" --help
for command in $("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p')
do
    "$1" "$command" --help
done
