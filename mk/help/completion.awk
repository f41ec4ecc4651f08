# Turns what dump.sh prints into the table that completion.bash reads.

function add(word) {
    words[command] = words[command] " " word
}

/^Usage: / {
    command = $3 == "COMMAND" ? "hookwell" : $3
    order[++count] = command
}

# As in "ACTION is list, show or drop. Each..."
/^ACTION is / {
    sub(/\..*/, "")
    gsub(/,| or /, " ")
    for (i = 3; i <= NF; i++) add($i)
}

/^$|^(Commands|Options):$/ { part = $0; next }

part == "Commands:" { add($1) }

# "-c, --config FILE  read..." becomes "-c=FILE --config=FILE".
part == "Options:" {
    sub(/^ +/, "")
    sub(/  .*/, "")
    sub(/,/, "")
    value = $NF ~ /^-/ ? "" : "=" $NF
    for (i = 1; i <= NF; i++) {
        if ($i ~ /^-/) add($i value)
    }
}

END {
    print "\n_hookwell_words() {\n    case $1 in"
    for (i = 1; i <= count; i++) {
        print "    " order[i] ") echo '" substr(words[order[i]], 2) "' ;;"
    }
    print "    esac\n}"
}
