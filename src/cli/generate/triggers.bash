# shellcheck shell=bash

_rowcall_with_triggers() {
    _rowcall "$@"
    local place command config=() word=${COMP_WORDS[COMP_CWORD]}
    for ((place = 1; place < COMP_CWORD; place++)); do
        case ${COMP_WORDS[place]} in
        -c | --config)
            [[ ${COMP_WORDS[++place]} == = ]] && ((place++))
            config=(--config "${COMP_WORDS[place]/#\~/$HOME}")
            ;;
        -D) ((place++)) ;;
        -*) ;;
        *) command=${command:-${COMP_WORDS[place]}} ;;
        esac
    done
    local takers=" @COMMANDS@ "
    if [[ $place == "$COMP_CWORD" && $word != -* && $takers == *" $command "* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$("$1" "${config[@]}" list-triggers --names 2>/dev/null)" -- "$word")
    fi
}
complete -F _rowcall_with_triggers -o bashdefault -o default rowcall
