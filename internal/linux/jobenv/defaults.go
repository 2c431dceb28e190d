// Package jobenv has the settings that make MPI use a fabric as it would use a cluster, and decides
// which of them the user has left open. docs/jobs.md lists them. Start reading at [Defaults].
//
// Nothing here needs the fabric's Loop.
package jobenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Variable is a variable of the environment.
type Variable struct{ Name, Value string }

// Site is where jobs will run.
type Site struct {
	Environment []string // as NAME=VALUE
	IsRoot      bool
	// OnlyLoopback says that hosts have no other network interface.
	OnlyLoopback bool
}

func (s Site) lookUp(name string) (value string, isSet bool) {
	for _, entry := range s.Environment {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// mcaDefault is the default of a parameter of Open MPI, or of PRRTE, which is its launcher from version 5.
type mcaDefault struct {
	prefix, parameter, value string
	// yieldsTo are other parameters that the default would overrule, or conflict with.
	yieldsTo []string
}

const (
	ompiPrefix = "OMPI_MCA_"
	prtePrefix = "PRTE_MCA_"
)

func (s Site) mcaDefaults() []mcaDefault {
	placement := []string{
		"hwloc_base_binding_policy", "hwloc_default_binding_policy", "bindto",
		"hwloc_base_bind_to_core", "hwloc_base_bind_to_socket",
		"hwloc_base_cpu_list", "hwloc_base_cpu_set", "hwloc_default_cpu_list",
		"rmaps_rank_file_path", "orte_rankfile",
	}
	defaults := []mcaDefault{
		// Debian's settings exclude UCX. These exclude something else, since to ask for UCX by name
		// would stop an Open MPI that was built without it.
		{ompiPrefix, "pml", "^cm", []string{"mtl"}},
		{ompiPrefix, "osc", "^pt2pt", nil},
		// Open MPI prefers UCX only on Mellanox's adapters.
		{ompiPrefix, "opal_common_ucx_devices", "any", []string{"pml_ucx_devices", "osc_ucx_devices"}},
		// Every host has all of the machine's cores, and would bind its first rank to the same one.
		{ompiPrefix, "hwloc_base_binding_policy", "none", placement},
		{prtePrefix, "hwloc_default_binding_policy", "none", placement},
	}
	if s.OnlyLoopback {
		// Open MPI looks for a TCP route to every peer of a window, and leaves the loopback out.
		defaults = append(defaults,
			mcaDefault{ompiPrefix, "btl_tcp_if_include", "lo", []string{"btl_tcp_if_exclude"}})
	}
	return defaults
}

// Defaults returns the variables to set for a site: those that nothing in the environment, or in the
// user's files of settings, has a say about.
func Defaults(s Site) (defaults []Variable) {
	chosen := s.mcaParameters()
	isChosen := func(parameter string) bool { return slices.Contains(chosen, parameter) }
	for _, d := range s.mcaDefaults() {
		if !isChosen(d.parameter) && !slices.ContainsFunc(d.yieldsTo, isChosen) {
			defaults = append(defaults, Variable{d.prefix + d.parameter, d.value})
		}
	}
	_, hasAllow := s.lookUp("OMPI_ALLOW_RUN_AS_ROOT")
	_, hasConfirm := s.lookUp("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM")
	if s.IsRoot && !hasAllow && !hasConfirm {
		defaults = append(defaults,
			Variable{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, Variable{"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"})
	}
	return append(defaults, s.ucxDefaults()...)
}

// mcaParameters returns the names of the parameters that the user has set.
func (s Site) mcaParameters() (names []string) {
	for _, entry := range s.Environment {
		variable, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(variable, ompiPrefix) || strings.HasPrefix(variable, prtePrefix) {
			names = append(names, variable[len(ompiPrefix):])
		}
	}
	files := s.inHome(".openmpi/mca-params.conf", ".prte/mca-params.conf")
	for _, variable := range []string{"mca_base_param_files", "mca_param_files"} {
		list, _ := s.lookUp(ompiPrefix + variable)
		files = append(files, strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ':' })...)
	}
	return append(names, namesIn(files)...)
}

// ucxDefaults suit UCX's rc_verbs, which is how it uses adapters other than Mellanox's.
func (s Site) ucxDefaults() (defaults []Variable) {
	files := append(s.inHome("ucx.conf"), "ucx.conf")
	if dir, isSet := s.lookUp("UCX_CONFIG_DIR"); isSet {
		files = append(files, filepath.Join(dir, "ucx.conf"))
	}
	inFiles := namesIn(files)
	add := func(name, value string) (added bool) {
		if _, isSet := s.lookUp(name); isSet || slices.Contains(inFiles, name) {
			return false
		}
		defaults = append(defaults, Variable{name, value})
		return true
	}
	// After sends without completions, closing a connection takes one more message. Where MPI_Finalize
	// is no barrier, the peer may have gone, and each such message is retried for eight seconds.
	add("UCX_RC_TX_CQ_MODERATION", "0")
	// A strong fence, as in Open MPI's one-sided calls, reads with a key that only Mellanox's adapters
	// have. rc_verbs sends the invalid key 0xff instead, and the connection fails.
	if add("UCX_FENCE_MODE", "weak") {
		add("UCX_WARN_UNUSED_ENV_VARS", "n") // an older UCX does not know that variable
	}
	return defaults
}

// inHome returns the paths of some files in the user's home, if there is one.
func (s Site) inHome(names ...string) (paths []string) {
	if home, _ := s.lookUp("HOME"); home != "" {
		for _, name := range names {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return paths
}

// namesIn returns the names that some files set, in lines of "NAME = VALUE" or with "--mca NAME VALUE".
func namesIn(files []string) (names []string) {
	const maxSize = 1 << 20
	for _, file := range files {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			continue
		}
		text, _ := os.ReadFile(file) // one that cannot be read sets nothing
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			if name, _, isSetting := strings.Cut(line, "="); isSetting {
				names = append(names, strings.TrimSpace(name))
			}
			words := strings.Fields(line)
			for i := 1; i < len(words); i++ {
				if words[i-1] == "-mca" || words[i-1] == "--mca" {
					names = append(names, words[i])
				}
			}
		}
	}
	return names
}
