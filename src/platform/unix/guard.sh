#!/bin/sh
# Outlives a runner only to clean up after it. Reads "start GROUP [FOLDER]" and "end GROUP" until
# the runner's end closes the pipe, then ends the scripts that were still running. A GROUP with a
# dash is the firing of a script, or the name of a worker, that was being started.
trap '' HUP INT TERM
newline='
'
running=
while read -r what group folder; do
    if [ "$what" = start ]; then
        running="$running$newline$group $folder$newline"
    else
        case $running in *"$newline$group "*)
            rest=${running#*"$newline$group "}
            running="${running%%"$newline$group "*}${rest#*"$newline"}"
            ;;
        esac
    fi
done
printf '%s' "$running" | while read -r group folder; do
    case $group in *-*)
        # Its environment shows once the kernel has finished starting it.
        sleep 0.1
        group=$(grep -lxz -e "ROWCALL_FIRING_ID=$group" -e "ROWCALL_WORKER=$group" /proc/[0-9]*/environ | cut -d/ -f3)
        ;;
    esac
    for leader in $group; do kill -s KILL -- "-$leader"; done
    case $folder in */rowcall-*) rm -rf -- "$folder" ;; esac
done
