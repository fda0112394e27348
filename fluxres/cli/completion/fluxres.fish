# Completion of fluxres for fish.
function __fluxres_complete
    set -l line (commandline --cut-at-cursor --current-process | string collect)
    set -l answer (command fluxres completion fish --line="$line" 2>/dev/null)
    switch "$answer[1]"
        case files
            complete --do-complete "__fluxres_any_file "(commandline --cut-at-cursor --current-token)
        case folders
            __fish_complete_directories
        case commands
            __fish_complete_command
        case words stems
            string join -- \n $answer[3..]
    end
end
complete --command fluxres --no-files --arguments '(__fluxres_complete)'
