# shellcheck shell=bash
# Completion for hookwell(1). `_hookwell_words COMMAND` lists its actions and
# options, an option that takes a value as NAME=VALUE.

_hookwell() {
    local typed=$2 previous=$3 command=hookwell word words offered=

    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word != hookwell && -n $(_hookwell_words "$word") ]]; then
            command=$word
            break
        fi
    done

    # With nothing offered, bash completes file names.
    COMPREPLY=()
    read -ra words <<< "$(_hookwell_words "$command")"
    for word in "${words[@]}"; do
        if [[ $word == "$previous="* ]]; then
            return
        elif [[ $word == -* && $typed == -* ]]; then
            offered+=" ${word%%=*}"
        elif [[ $word != -* && $command =~ ^(hookwell|"$previous")$ ]]; then
            offered+=" $word"
        fi
    done
    mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$typed")
}

complete -o default -F _hookwell hookwell
