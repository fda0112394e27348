#compdef fluxres
# Completion of fluxres for zsh: evaluate it after compinit, or save it as _fluxres in $fpath.
_fluxres() {
    local line="${words[1,CURRENT-1]} ${(q)${(Q)PREFIX}}"
    local -a answer offers
    answer=("${(@f)$(command fluxres completion zsh --line="$line" 2>/dev/null)}")
    offers=("${(@)answer[3,-1]}")
    offers=("${(@)offers//\\/\\\\}")
    offers=("${(@)offers//:/\\:}")
    offers=("${(@)${(@)offers%$'\t'}/$'\t'/:}")
    [[ $answer[1] == (words|stems) ]] || compset -P 1 '--[^=]#='
    case $answer[1] in
        files) _files ;;
        folders) _files -/ ;;
        commands) _command_names -e ;;
        stems) _describe fluxres offers -S '' ;;
        words) _describe fluxres offers ;;
    esac
}
if [[ $funcstack[1] == _fluxres ]]; then
    _fluxres "$@"
else
    compdef _fluxres fluxres
fi
