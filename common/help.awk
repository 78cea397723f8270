# Turns the help.txt files into the C table that help.c reads. A line "[topic]" begins a topic, and
# one that begins with # is a comment.
BEGIN {
    print "#include \"common/help_topics.h\"\n"
    print "const tern_help_topic_t tern_help_topics[] = {"
}
/^#/ { next }
/^\[.*\]$/ {
    printf "%s{\"%s\", \"\"\n", has_topic ? "},\n" : "", substr($0, 2, length($0) - 2)
    has_topic = 1
    next
}
has_topic {
    line = ""
    for (i = 1; i <= length($0); i++) {
        letter = substr($0, i, 1)
        line = line (index("\\\"?", letter) ? "\\" : "") letter
    }
    print "\"" line "\\n\""
}
END { print "},\n{0, 0}};" }
