//go:build !(linux && cgo && (amd64 || arm64))

package system_test

import (
	"errors"
	"testing"

	"github.com/verbena-ib/verbena/system"
	"github.com/verbena-ib/verbena/verbs"
)

func TestHostSaysThatThisBuildHasNoBackEnd(t *testing.T) {
	host, err := system.Host()
	_, typed := errors.AsType[*verbs.Error](err)
	if host != nil || !typed || !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v, %v", host, err)
	}
}
