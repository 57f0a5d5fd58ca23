import { Argument, Command } from 'commander';
import { complete } from './complete.js';

/** Each script passes the line so far to `poolstat completion words`, and falls back on file names. */
const SCRIPTS = {
  bash: `_poolstat() {
  # COMP_WORDS is split at colons, which addresses have.
  local line=\${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  local typed=\${words[\${#words[@]}-1]} IFS=$'\\n'
  COMPREPLY=($(poolstat completion words -- "\${words[@]:1}" 2>/dev/null))
  COMPREPLY=("\${COMPREPLY[@]#"\${typed%"$2"}"}")
}
complete -o default -F _poolstat poolstat
`,
  zsh: `#compdef poolstat
_poolstat() {
  local -a candidates
  candidates=(\${(f)"$(poolstat completion words -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
if [[ $funcstack[1] == _poolstat ]]; then _poolstat; else compdef _poolstat poolstat; fi
`,
  fish: `function __poolstat_complete
  set -l words (commandline -opc)
  set -l typed (commandline -ct)
  set -e words[1]
  set -l candidates (poolstat completion words -- $words "$typed" 2>/dev/null)
  if set -q candidates[1]
    printf '%s\\n' $candidates
  else
    __fish_complete_path "$typed"
  end
end
complete -c poolstat -f -a '(__poolstat_complete)'
`,
};

export function command(): Command {
  const completion = new Command('completion')
    .description('Print a completion script. Load it with: source <(poolstat completion bash)')
    .addArgument(new Argument('<SHELL>', 'the shell').choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));
  const words = new Command('words').argument('[WORDS...]').action(async (typed: string[]) => {
    for (const candidate of await complete(completion.parent!, typed)) process.stdout.write(`${candidate}\n`);
  });
  return completion.addCommand(words, { hidden: true });
}
