package deploy

import (
	"debug/elf"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gridms/gateway/command"
	"gridms/test/site"
	"gridms/test/testutil"
)

func packageFile(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(packages(t), pattern))
	testutil.Equal(t, "the number of files like "+pattern, len(found), 1)
	return found[0]
}

func TestTheRPMsHoldWhatTheyShouldAndNoConfig(t *testing.T) {
	t.Parallel()
	daemon, client := packageFile(t, "gridms-"+version+"-*.rpm"), packageFile(t, "gridms-client-*.rpm")
	rpm := func(args ...string) site.Result {
		return run(t, "rpm", append([]string{"--dbpath", t.TempDir(), "-qp"}, args...)...)
	}
	files := "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\n]"
	listed := rpm("--qf", files, daemon).Want(0,
		"-rwxr-xr-x root /usr/bin/gridmsd\n", "-rw-r--r-- root /usr/lib/systemd/system/gridms.service\n", "/gridms.socket\n",
		"/sysusers.d/gridms.conf", "/tmpfiles.d/gridms.conf", "/setuid.conf", "/share/gridms/hsm-eeadm", "/man8/gridmsd.8.gz", "/completions/gridmsd", "/site-functions/_gridmsd", "/operating.md", "/alerts.yml").Stdout
	listed += rpm("--qf", files, client).Want(0,
		"-rwxr-xr-x root /usr/bin/gridms\n", "/usr/bin/gridms-dcache\n", "/man1/gridms.1.gz", "/man1/gridms-dcache.1.gz", "/completions/gridms\n", "/site-functions/_gridms\n").Stdout
	for line := range strings.Lines(listed) {
		if strings.Contains(line, " /var/") || strings.Contains(line, " /etc/") && line[0] != 'd' {
			t.Errorf("a removal would take away %s", line)
		}
	}
	rpm("--requires", daemon).Want(0, "gridms-client", "systemd")
	testutil.Equal(t, "whether a package needs a libc", strings.Contains(rpm("--requires", daemon, client).Want(0).Stdout, "libc"), false)
}

func TestThePackagedProgramsAndTheirManuals(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, pattern := range []string{"gridms_*.deb", "gridms-client_*.deb"} {
		run(t, "dpkg-deb", "-x", packageFile(t, pattern), root).Want(0)
	}
	commands := command.Grammar()

	t.Run("know their version, and are static", func(t *testing.T) {
		for _, name := range []string{"gridmsd", "gridms", "gridms-dcache"} {
			testutil.Equal(t, "the version", run(t, root+"/usr/bin/"+name, "--version").Want(0).Stdout, name+" "+version+"\n")
			program, err := elf.Open(root + "/usr/bin/" + name)
			testutil.Must(t, err)
			testutil.Equal(t, "whether "+name+" is static", program.Section(".interp") == nil, true)
			testutil.Must(t, program.Close())
		}
	})

	t.Run("every link in the manual leads to a file", func(t *testing.T) {
		manual := root + "/usr/share/doc/gridms/"
		text := run(t, "sh", "-c", `cat "$0"*.md`, manual).Want(0, "](operating.md)").Stdout
		for _, link := range regexp.MustCompile(`\]\(([^#:)]+)[#)]`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(manual + link[1])
			testutil.Must(t, err)
		}
	})

	t.Run("the pages render without a warning, and name every command and flag", func(t *testing.T) {
		want := map[string][]string{
			"man8/gridmsd.8":       {"recover", "--from FILE", "--reload-socket", "backup FILE"},
			"man1/gridms.1":        {"-i, --identity KEY", "--retry-for TIME", "else /etc/gridms/client.toml"},
			"man1/gridms-dcache.1": {"gridms-dcache put PNFSID", "-until=disk|tape", "-poll\n"},
		}
		for _, c := range commands {
			want["man1/gridms.1"] = append(want["man1/gridms.1"], "\n   "+c.Name)
			for _, f := range c.Flags {
				want["man1/gridms.1"] = append(want["man1/gridms.1"], "--"+f.Name)
			}
		}
		site.Need(t, "groff")
		for page, phrases := range want {
			shown := run(t, "sh", "-c", `zcat "$0" | groff -ww -man -Tascii -P-cbou -rLL=200n -rIN=2n`, root+"/usr/share/man/"+page+".gz").Want(0, phrases...)
			testutil.Equal(t, "the warnings about "+page, shown.Stderr, "")
		}
	})

	completions := map[string]string{
		"gridms sto":                            "store",
		"gridms --dm dm1:2222 --user store und": "undelete undrain",
		"gridms --ret":                          "--retry-for",
		"gridms store --adl":                    "--adler32",
		"gridms store --replace --until t":      "tape",
		"gridms store --until=t":                "tape",
		"gridmsd reco":                          "recover",
		"gridmsd serve --log-format j":          "json",
	}
	t.Run("bash completes", func(t *testing.T) {
		const script = `. "$0/$1"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_$1"; echo "${COMPREPLY[*]}"`
		for line, want := range completions {
			words := strings.Fields(strings.NewReplacer(":", " : ", "=", " = ").Replace(line))
			got := run(t, "bash", append([]string{"-c", script, root + "/usr/share/bash-completion/completions"}, words...)...).Want(0)
			testutil.Equal(t, "what follows "+line, got.Stdout+got.Stderr, want+"\n")
		}
	})
	t.Run("zsh completes", func(t *testing.T) {
		// Its completion works only on a terminal. Tab inserts all matches, and the line is then printed.
		const script = `zmodload zsh/zpty; zpty z zsh -f -i
			zpty -w z "fpath=($0 \$fpath); autoload compinit; compinit -uD; zle -C all complete-word _generic; bindkey '^I' all
				zstyle ':completion:all:*' completer _all_matches _complete; zstyle ':completion:all:*' insert true
				gridms() { print -r -- GOT\${:-:} \$0 \$@ END; }; functions[gridmsd]=\$functions[gridms]"
			for line; do zpty -w z "$line"$'\t'; zpty -r z out '*GOT:*END*'; print -r -- "${${out##*GOT: }%% END*}"; done`
		lines := slices.Sorted(maps.Keys(completions))
		got := strings.Split(run(t, "zsh", append([]string{"-fc", script, root + "/usr/share/zsh/vendor-completions"}, lines...)...).Want(0).Stdout, "\n")
		for i, line := range lines {
			testutil.Equal(t, "what becomes of "+line, strings.TrimSuffix(got[i], "="), line[:strings.LastIndexAny(line, " =")+1]+completions[line])
		}
	})
}

func TestAnInstallFromACloneRunsTheDemoAnywhere(t *testing.T) {
	t.Parallel()
	source, err := filepath.Abs(checkout)
	testutil.Must(t, err)
	if _, err := os.Stat(source + "/.git"); err != nil {
		site.Skip(t, "this is not a git checkout")
	}
	clone, bin := t.TempDir(), t.TempDir()
	run(t, "git", "clone", "--quiet", "--depth=1", "file://"+source, clone).Want(0)
	script := `cd "$clone"; go install -ldflags=-s ./cmd/...; cd "$GOBIN"; rm -rf "$clone"; ./gridmsd demo`
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	if os.Geteuid() == 0 {
		// Put in the checkout's place, the clone finds in Go's cache what other tests
		// have compiled. The demo then sees nothing of either.
		script = `mount --bind "$clone" "$source"; cd "$source"; go install -ldflags=-s ./cmd/...
			cd "$GOBIN"; rm -rf "$clone"; ./gridmsd demo`
		cmd = exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-ec", script)
	}
	cmd.Env = append(os.Environ(), "GOBIN="+bin, "clone="+clone, "source="+source)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), " equal\n") {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	for _, name := range []string{"gridms", "gridms-dcache"} {
		run(t, bin+"/"+name, "--version").Want(0, name+" ")
	}
}
