#compdef aasm aasm-run aasm-oci aa-proxy
# The options are read from --help, so they are always those of the installed program.

local -a command lines options runs
local dashes=${words[(i)--]} form listing
local verb=${words[(i)(exec|claude|codex|windsurf)]}
command=($words[1])

if (( dashes < CURRENT )) && [[ $service == aasm && $words[2] == (diff|apply|discard|undo) ]]; then
    _files
    return
elif (( verb < CURRENT )) && [[ $words[2] == run && $words[verb] != exec && $words[verb-1] != --profile ]]; then
    # What follows an agent's name is for the agent.
    _files
    return
elif (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi
case $service:$words[2]:$CURRENT in
aasm:*:2|aasm:help:3) compadd -- run explain diff apply discard undo ps logs exec stop allow revoke publish receipt policy doctor --help --version; return ;;
aasm:receipt:3) compadd -- list inspect verify summary prune --help; return ;;
aasm:policy:3) compadd -- validate show init learn --help; return ;;
aasm:receipt:*|aasm:policy:*) command+=($words[2,3]) ;;
aasm:*) command+=($words[2]) ;;
aasm-oci:*) command+=(hook) ;;
esac

lines=(${(M)${(f)"$($command --help 2>/dev/null)"}:#  --*})
form=${${=${(M)lines:#  $words[CURRENT-1] [^ ]*}}[2]}
case $form:$command[2]:$command[3] in
RUN_ID:*|:(exec|stop):) listing=ps ;;
:(diff|apply|discard|undo):) listing='receipt list --here' ;;
:(explain|logs):|:receipt:(inspect|verify)|:policy:learn) listing='receipt list' ;;
esac
if [[ $words[CURRENT-1] == --profile ]]; then
    compadd workspace ci npm pypi crates go maven github {~/.aasm,/etc/aasm}/profiles/*.yaml(N:t:r)
elif [[ $words[CURRENT-1] == --isolation-backend ]]; then
    compadd aasm-ns aasm-native sandlock gvisor microvm
elif [[ $form == DOMAIN ]]; then
    compadd filesystem_read filesystem_write network_egress name_resolution syscall process_creation ipc credential resource
elif [[ $form == [a-z]*\|* ]]; then
    compadd -- ${(s:|:)form}
elif [[ -z $form && $PREFIX == -* ]]; then
    options=(${${lines#  }%% *})
    compadd -- ${options:#*=*}
    compadd -S = -- ${${(M)options:#*=*}%%=*}
elif [[ -n $listing ]]; then
    runs=(${(f)"$($words[1] $=listing --jq '.[] | "\(.run_id):\(.program // .command // "" | gsub("[^ -~]"; "?"))"' 2>/dev/null)"})
    _describe -V run runs || _files
elif [[ -z $form && $command[2] == run ]] && (( ${words[(i)exec]} < CURRENT )); then
    compadd -- --
elif [[ -z $form && $command[2] == run ]]; then
    compadd exec claude codex windsurf
elif [[ $service == aasm-oci && $words[CURRENT-1] == hook ]]; then
    compadd precreate createRuntime poststop
else
    _files
fi
