#compdef aasm aasm-run
# The options are read from --help, so they are always those of the installed program.

local -a command options lines
local dashes=${words[(i)--]} form
command=($words[1])

if (( dashes < CURRENT )) && [[ $service == aasm && $words[2] == (diff|apply|discard|undo) ]]; then
    _files
    return
elif (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi
if [[ $service == aasm ]]; then
    case $words[2]:$CURRENT in
    *:2) compadd -- run explain diff apply discard undo ps logs exec stop allow revoke publish receipt policy doctor --help --version; return ;;
    receipt:3) compadd list inspect verify summary prune; return ;;
    policy:3) compadd validate show init learn; return ;;
    receipt:*|policy:*) command+=($words[2,3]) ;;
    *) command+=($words[2]) ;;
    esac
fi

lines=(${(M)${(f)"$($command --help 2>/dev/null)"}:#  --*})
form=${${=${(M)lines:#  $words[CURRENT-1] [^ ]*}}[2]}
if [[ $words[CURRENT-1] == --profile ]]; then
    compadd workspace ci npm pypi crates go maven github
elif [[ $words[CURRENT-1] == --isolation-backend ]]; then
    compadd aasm-ns aasm-native sandlock gvisor microvm
elif [[ $form == [a-z]*\|* ]]; then
    compadd -- ${(s:|:)form}
elif [[ -z $form && $PREFIX == -* ]]; then
    compadd -- ${${lines#  }%% *}
elif [[ -z $form && $command[2] == run ]]; then
    compadd exec claude codex windsurf
else
    _files
fi
