
function __fish_rowcall_triggers
    argparse --ignore-unknown c/config= -- (commandline -opc) 2>/dev/null
    rowcall --config=$_flag_config list-triggers --names 2>/dev/null
end
complete -c rowcall -n "__fish_seen_subcommand_from @COMMANDS@" -f -a "(__fish_rowcall_triggers)"
