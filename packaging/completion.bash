# shellcheck shell=bash
# Completion for rdma-probe and slurm-nodeconf, from the --help of the program at hand.

_rdma_probe_complete() {
  local word=$2 previous=$3 asked=("$1") help words
  if [[ ${1##*/} == rdma-probe ]] && ((COMP_CWORD > 1)); then asked+=("${COMP_WORDS[1]}"); fi
  help=$("${asked[@]}" --help 2>/dev/null) || return 0
  if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
  if [[ $word == = ]]; then word=; fi

  # What follows the previous option's name in the help: its value's name, such as FILE or rc|srd|tcp.
  local value=
  if [[ $previous =~ ^--[a-z-]+$ ]]; then
    value=$(sed -nE "s/^ {2,12}(-[^ ,]+, *)*$previous(, *-[^ ,]+)* ([^ ]+).*/\3/p" <<<"$help")
  fi
  if [[ $value == [a-z0-9]*\|* ]]; then
    words=${value//|/ }
  elif [[ -n $value ]]; then
    words=
  elif [[ $word == -* ]]; then
    words=$(sed -nE 's/^ {2,12}(-[a-zA-Z], *)?(--[a-z0-9-]+).*/\2/p' <<<"$help" && echo --help --version)
  else
    # Listed words, or an argument described as "this, that or another".
    words=$(sed -nE -e 's/^  ([a-z][a-z.-]+) .*/\1/p' \
      -e 's/^  [A-Z][A-Z .]* +(([a-z-]+, )+[a-z-]+) or ([a-z-]+).*/\1 \3/p' <<<"$help" | tr -d ,)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

complete -o default -F _rdma_probe_complete rdma-probe slurm-nodeconf
