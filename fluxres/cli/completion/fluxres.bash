# Completion of fluxres for bash 4 or later.
_fluxres() {
    local kind typed word rest
    COMPREPLY=()
    {
        read -r kind && IFS= read -r typed
        # Bash replaces only $2, the part of the word after the last = or :.
        while IFS=$'\t' read -r word _; do
            rest=${word#"$typed"}
            [[ $rest ]] && printf -v rest %q "$rest"
            COMPREPLY+=("$2$rest")
        done
    } < <(command fluxres completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    case $kind in
        files) compopt -o default ;;
        folders) compopt -o dirnames ;;
        commands)
            compopt -o default
            [[ $2 == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$2")
            ;;
        stems) compopt -o nospace ;;
    esac
}
complete -F _fluxres fluxres
