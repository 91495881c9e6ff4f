# shellcheck shell=bash
# Completion for aasm and aasm-run. The options are read from --help, so they are always those of the installed program.

_aasm_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}"); }

_aasm() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=("$1") index help form
    [[ ${1##*/} == aasm-run ]] || command+=("${COMP_WORDS[1]}")
    for ((index = 1; index < COMP_CWORD; index++)); do
        [[ ${COMP_WORDS[index]} == -- ]] || continue
        case ${command[1]-} in diff | apply | discard | undo) return ;; esac
        if declare -F _command_offset >/dev/null; then _command_offset $((index + 1)); fi
        return
    done
    case ${command[1]-run}:$COMP_CWORD in
    *:1) [[ ${#command[@]} == 1 ]] || { _aasm_offer 'run explain diff apply discard undo ps logs exec stop allow revoke publish receipt policy doctor --help --version' && return; } ;;
    receipt:2) _aasm_offer 'list inspect verify summary prune' && return ;;
    policy:2) _aasm_offer 'validate show init learn' && return ;;
    receipt:* | policy:*) command+=("${COMP_WORDS[2]}") ;;
    esac
    help=$("${command[@]}" --help 2>/dev/null)
    form=$(awk -v option="$previous" '$1 == option && /^  --[^ ]+ [^ ]/ { print $2 }' <<<"$help")
    if [[ $previous == --profile ]]; then
        _aasm_offer 'workspace ci npm pypi crates go maven github'
    elif [[ $previous == --isolation-backend ]]; then
        _aasm_offer 'aasm-ns aasm-native sandlock gvisor microvm'
    elif [[ $form == [[:lower:]]*\|* ]]; then
        _aasm_offer "${form//|/ }"
    elif [[ -z $form && $current == -* ]]; then
        _aasm_offer "$(awk '/^  --/ { print $1 }' <<<"$help")"
    elif [[ -z $form && ${command[1]-} == run ]]; then
        _aasm_offer 'exec claude codex windsurf'
    fi
}

complete -o default -F _aasm aasm aasm-run
