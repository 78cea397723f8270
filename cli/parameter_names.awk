# Writes the C file with tern_parameter_names, from the tables in docs/parameters.md. A test holds
# those to what the components register, which tern-info could learn only by loading them.

BEGIN {
    FS = "|"
    print "#include \"cli/srun.h\""
    print "const char *const tern_parameter_names[] = {"
}

/^\| Parameter \| Default / { in_table = 1 }
/^$/ { in_table = 0 }

in_table {
    count = split($2, pieces, "`")
    for (i = 2; i <= count; i += 2)
        print "    \"" pieces[i] "\","
}

END { print "    0};" }
