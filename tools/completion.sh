# shellcheck shell=bash
# Bash completion. The words come from the tool's own help; anything else completes as a file name.
_hipsentry() {
  local tool=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices=""
  if ((COMP_CWORD == 1)); then
    choices=$("$tool" --help | awk '/^  [a-z]/ { print $1 }')
  elif [[ $word == -* ]]; then
    choices=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -E '^  -' | grep -oE -- '--[a-z-]+' | sort -u)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _hipsentry hipsentry
