# Turns what dump.sh prints into hookwell(1). Takes -v date=YYYY-MM-DD.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return text ~ /^\./ ? "\\&" text : text
}

# A name and its meaning, which two spaces or more keep apart.
function item(line) {
    sub(/^ +/, "", line)
    match(line, /  +/)
    return ".TP\n.B " roff(substr(line, 1, RSTART - 1)) "\n" \
        roff(substr(line, RSTART + RLENGTH))
}

# Ends the block of preformatted lines, if one is open.
function fill() {
    if (verbatim) print ".fi\n.RE"
    verbatim = 0
}

function paragraph(line) {
    if (line ~ /^ /) {
        if (!verbatim) print ".PP\n.RS 2\n.nf"
        verbatim = 1
        line = substr(line, 3)
    } else if (verbatim || fresh) {
        fill()
        print ".PP"
    }
    print roff(line)
    fresh = 0
}

NR == 1 {
    print ".TH HOOKWELL 1 " date " \"" $0 "\" \"Hookwell manual\"\n.ad l\n.nh"
    print ".SH NAME\nhookwell \\- move webhooks from Redis into Postgres"
    next
}

/^Usage: / {
    fill()
    part = ""
    if (++page == 1) {
        print ".SH SYNOPSIS\n.B " roff(substr($0, 8)) "\n.SH DESCRIPTION"
        next
    }
    if (page == 2) print ".SH COMMANDS"
    print ".SS " $3 "\n.B " roff(substr($0, 8))
    next
}

/^$/ { fill(); fresh = page > 1; next }
/^Run "hookwell/ { next }
/^Commands:$/ { part = "list"; next }
/^Examples:$/ { part = ""; next }
/^Options:$/ { part = "options"; if (page == 1) print ".SH OPTIONS"; next }

part == "list" { print item($0); next }

# Those that every command takes are listed once.
part == "options" {
    text = item($0)
    if (page == 1) shared[text] = 1
    if (page == 1 || !(text in shared) || $1 == "--json") print text
    next
}

{ paragraph($0) }

END {
    fill()
    print ".SH ENVIRONMENT"
    print item("REDIS_URL, DATABASE_URL  The servers. These override the " \
               "file; options override both.")
    print ".SH EXIT STATUS\n0 on success, 1 on failure, 2 on wrong usage."
    print ".SH SEE ALSO\n.BR nginx (8)\n.PP"
    print "The manual and working examples, in\n.IR share/doc/hookwell ."
}
