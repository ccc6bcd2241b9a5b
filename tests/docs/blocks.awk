# Splits a page into files, one set for each fenced block that has commands, named for its line:
# LINE.sh has the commands, LINE.shown the output that the page shows, LINE.mark the comment before it.
/^```/ {
    inside = !inside
    is_script = $0 == "```sh"
    name = sprintf("%s/%04d", folder, FNR)
    if (inside && previous ~ /^<!-- .* -->$/)
        print substr(previous, 6, length(previous) - 9) >(name ".mark")
    if (inside)
        block = name
    previous = continued = ""
    next
}
!inside { previous = $0; next }
is_script || continued || sub(/^\$ /, "") { print >(block ".sh"); continued = /\\$/; next }
{ print >(block ".shown") }
