# shellcheck shell=bash
# Completion for aasm, aasm-run, aasm-oci and aa-proxy. The options are read from --help, so they are always those of
# the installed program.

# Nothing here is expanded, as compgen -W would: a run's id is the name of a file.
_aasm_offer() {
    local word
    for word; do
        [[ $word != "${COMP_WORDS[COMP_CWORD]}"* ]] || COMPREPLY+=("$word")
    done
}

# _aasm_offer_runs COMMAND...: the ids that the command lists.
_aasm_offer_runs() {
    local ids
    mapfile -t ids < <("$@" --jq '.[].run_id | select(test("^[0-9a-f-]+$"))' 2>/dev/null)
    _aasm_offer "${ids[@]}"
}

# _aasm_offer_profiles NAME...: those, and the user's and the system's own.
_aasm_offer_profiles() {
    local file
    _aasm_offer "$@"
    for file in ~/.aasm/profiles/*.yaml /etc/aasm/profiles/*.yaml; do
        [[ ! $file =~ /([[:alnum:]_-]+)\.yaml$ ]] || _aasm_offer "${BASH_REMATCH[1]}"
    done
}

_aasm() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=("$1") index help form words has_exec=''
    COMPREPLY=()
    [[ ${1##*/} != aasm ]] || command+=("${COMP_WORDS[1]}")
    [[ ${1##*/} != aasm-oci ]] || command+=(hook)
    for ((index = 1; index < COMP_CWORD; index++)); do
        # What follows an agent's name is for the agent.
        case ${command[1]-}:${COMP_WORDS[index - 1]}:${COMP_WORDS[index]} in
        run:--profile:*) ;;
        run:*:claude | run:*:codex | run:*:windsurf) [[ -n $has_exec ]] || return ;;
        run:*:exec) has_exec=yes ;;
        esac
        [[ ${COMP_WORDS[index]} == -- ]] || continue
        case ${command[1]-} in diff | apply | discard | undo) return ;; esac
        if declare -F _command_offset >/dev/null; then _command_offset $((index + 1)); fi
        return
    done
    case ${1##*/}:${command[1]-}:$COMP_CWORD in
    aasm:*:1 | aasm:help:2)
        _aasm_offer run explain diff apply discard undo ps logs exec stop allow revoke publish receipt policy doctor --help --version
        return
        ;;
    aasm:receipt:2) _aasm_offer list inspect verify summary prune --help; return ;;
    aasm:policy:2) _aasm_offer validate show init learn --help; return ;;
    aasm:receipt:* | aasm:policy:*) command+=("${COMP_WORDS[2]}") ;;
    esac
    # Bash splits --option=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("${command[@]}" --help 2>/dev/null)
    form=$(awk -v option="$previous" '$1 == option && /^  --[^ ]+ [^ ]/ { print $2 }' <<<"$help")
    if [[ $previous == --profile ]]; then
        _aasm_offer_profiles workspace ci npm pypi crates go maven github
    elif [[ $previous == --isolation-backend ]]; then
        _aasm_offer aasm-ns aasm-native sandlock gvisor microvm
    elif [[ $form == DOMAIN ]]; then
        _aasm_offer filesystem_read filesystem_write network_egress name_resolution syscall process_creation ipc credential resource
    elif [[ $form == RUN_ID ]]; then
        _aasm_offer_runs "$1" ps
    elif [[ $form == [[:lower:]]*\|* ]]; then
        IFS='|' read -ra words <<<"$form"
        _aasm_offer "${words[@]}"
    elif [[ -z $form && $current == -* ]]; then
        mapfile -t words < <(awk '/^  --/ { sub(/=.*/, "=", $1); print $1 }' <<<"$help")
        _aasm_offer "${words[@]}"
        [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
    elif [[ -z $form ]]; then
        case ${command[1]-}:${command[2]-} in
        run:) if [[ -n $has_exec ]]; then _aasm_offer --; else _aasm_offer exec claude codex windsurf; fi ;;
        exec: | stop:) _aasm_offer_runs "$1" ps ;;
        diff: | apply: | discard: | undo:) _aasm_offer_runs "$1" receipt list --here ;;
        explain: | logs: | receipt:inspect | receipt:verify | policy:learn) _aasm_offer_runs "$1" receipt list ;;
        hook:) [[ $previous != hook ]] || _aasm_offer precreate createRuntime poststop ;;
        esac
    fi
}

complete -o default -F _aasm aasm aasm-run aasm-oci aa-proxy
