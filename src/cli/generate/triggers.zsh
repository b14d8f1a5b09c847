_rowcall_triggers() {
    local -a typed=(${(Q)${(z)BUFFER}}) config
    local place=${typed[(I)(-c|--config)]}
    (( place )) && config=(--config ${~typed[place + 1]})
    compadd -- ${(f)"$(rowcall $config list-triggers --names 2>/dev/null)"}
}
