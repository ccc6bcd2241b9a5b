# Presses Tab at the end of each line in an interactive zsh, and prints a line of what it offers.
#
#     zsh -f tests/complete.zsh SETUP LINE...
zmodload zsh/zpty
offers=$(mktemp)
trap 'zpty -d shell; rm -f $offers $offers.rc' EXIT

# Every offer passes through compadd. With -O, -A or -D it only filters a list.
cat >$offers.rc <<END
autoload compinit; $1
compadd() {
    [[ " \${@[1,(i)(-|--)]} " != *" -"[OAD]" "* ]] || { builtin compadd "\$@"; return }
    local -a found
    builtin compadd -O found "\$@"
    print -l -- \$found >>$offers
    builtin compadd "\$@"
}
press_tab() { zle complete-word; BUFFER='print \$((40 + 2))done'; zle accept-line }
zle -N press_tab
bindkey '^I' press_tab
unsetopt auto_list
END

TERM=dumb zpty shell zsh -fi
zpty -w shell "source $offers.rc; print \$((40 + 2))done"
zpty -r -m shell screen '*42done*' || exit
for line in "${@:2}"; do
    : >$offers
    zpty -w -n shell "$line"$'\t'
    zpty -r -m shell screen '*42done*' || exit
    print -- $(sort -u $offers)
done
