package jobenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func names(site Site) (all []string) {
	for _, v := range Defaults(site) {
		all = append(all, v.Name)
	}
	return all
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestTheUsersSettingsWin(t *testing.T) {
	const (
		mcaFile  = "home/.openmpi/mca-params.conf"
		bindings = "OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy"
		fences   = "UCX_FENCE_MODE UCX_WARN_UNUSED_ENV_VARS"
	)
	for _, c := range []struct{ variable, file, text, dropped string }{
		{variable: "OMPI_MCA_pml=ob1", dropped: "OMPI_MCA_pml"},
		{variable: "OMPI_MCA_osc=", dropped: "OMPI_MCA_osc"},
		{variable: "OMPI_MCA_mtl=ofi", dropped: "OMPI_MCA_pml"},
		{variable: "OMPI_MCA_pml_ucx_verbose=1"},
		{variable: "OMPI_MCA_pml_ucx_devices=x", dropped: "OMPI_MCA_opal_common_ucx_devices"},
		{variable: "OMPI_MCA_btl_tcp_if_exclude=x", dropped: "OMPI_MCA_btl_tcp_if_include"},
		{variable: "PRTE_MCA_hwloc_default_binding_policy=core", dropped: bindings},
		{variable: "OMPI_ALLOW_RUN_AS_ROOT=0", dropped: "OMPI_ALLOW_RUN_AS_ROOT OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"},
		{variable: "UCX_FENCE_MODE=strong", dropped: fences},
		{variable: "UCX_WARN_UNUSED_ENV_VARS=y", dropped: "UCX_WARN_UNUSED_ENV_VARS"},
		{file: mcaFile, text: "# osc = sm\n\n\tpml = ob1 # mine", dropped: "OMPI_MCA_pml"},
		{file: mcaFile, text: "--mca osc sm -mca pml ob1\n", dropped: "OMPI_MCA_pml OMPI_MCA_osc"},
		{file: "home/.prte/mca-params.conf", text: "hwloc_default_binding_policy=core", dropped: bindings},
		{variable: "OMPI_MCA_mca_base_param_files=/dev/zero,b", file: "b", text: "osc=sm", dropped: "OMPI_MCA_osc"},
		{file: "home/ucx.conf", text: "UCX_FENCE_MODE = auto", dropped: fences},
		{variable: "UCX_CONFIG_DIR=d", file: "d/ucx.conf", text: "UCX_FENCE_MODE=auto", dropped: fences},
	} {
		t.Chdir(t.TempDir())
		site := Site{IsRoot: true, OnlyLoopback: true}
		all := names(site)
		site.Environment = []string{"HOME=home", c.variable}
		if c.file != "" {
			writeFile(t, c.file, c.text)
		}
		left := names(site)
		dropped := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(left, name) })
		if got := strings.Join(dropped, " "); got != c.dropped {
			t.Errorf("%+v: the defaults that have gone are %q", c, got)
		}
	}
}

func TestSomeDefaultsAreOnlyForSomeSites(t *testing.T) {
	for _, name := range []string{"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_MCA_btl_tcp_if_include"} {
		if slices.Contains(names(Site{}), name) {
			t.Errorf("%s is always set", name)
		}
	}
}

func TestTheManualListsEveryDefault(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/jobs.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range Defaults(Site{IsRoot: true, OnlyLoopback: true}) {
		if entry := "`" + v.Name + "=" + v.Value + "`"; !strings.Contains(string(manual), entry) {
			t.Errorf("%s is missing", entry)
		}
	}
}
