# Turns docs/parameters.md into tern-parameters(7). The variable `version` is tern's.
# Of Markdown it knows headings, paragraphs, fenced code, tables, inline code and links.

function escaped(text,    result, i, character) {
    gsub(/−/, "-", text)
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        result = result (character in escapes ? escapes[character] : character)
    }
    return result ~ /^\./ ? "\\&" result : result
}

function styled(text,    pieces, count, result, i) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        result = substr(text, RSTART + 1, RLENGTH - 1)
        sub(/\].*/, "", result)
        text = substr(text, 1, RSTART - 1) result substr(text, RSTART + RLENGTH)
    }
    result = ""
    count = split(escaped(text), pieces, "`")
    for (i = 1; i <= count; i++)
        result = result (i % 2 ? pieces[i] : "\\fB" pieces[i] "\\fR")
    return result
}

# A terminal is too narrow for the tables, so a row becomes an item, named by its first cell.
function print_row(cells, count,    i) {
    print ".TP\n" styled(cells[2])
    for (i = 3; i < count; i++) {
        if (cells[i] == "")
            continue
        print (count == 4 || heads[i] == "Meaning" ? "" : heads[i] ": ") styled(cells[i])
        if (i < count - 1)
            print ".br"
    }
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["^"] = "\\(ha"
    escapes["~"] = "\\(ti"
    print ".TH TERN\\-PARAMETERS 7 \"\" \"tern " version "\"\n.nr HY 0\n.nh\n.ds AD l\n.ad l"
    print ".SH NAME\ntern\\-parameters \\- tern's MCA parameters and MPI_T counters"
}

/^```/ { in_code = !in_code; print in_code ? ".IP\n.EX" : ".EE"; next }
in_code { print escaped($0); next }
/^# / { print ".SH DESCRIPTION"; under_heading = 1; next }
/^## / { print ".SH " escaped(toupper(substr($0, 4))); under_heading = 1; next }
/^$/ { in_table = in_paragraph = 0; next }
/^\|-/ { next }
/^\|/ && !in_table { in_table = split($0, heads, / *\| */); under_heading = 0; next }
/^\|/ { count = split($0, cells, / *\| */); print_row(cells, count); next }
{
    if (!in_paragraph && !under_heading)
        print ".PP"
    in_paragraph = 1
    under_heading = 0
    print styled($0)
}

END { print ".SH SEE ALSO\n.BR tern\\-run (1),\n.BR tern\\-info (1),\n.BR ompi_info (1)" }
