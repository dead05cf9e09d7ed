// Package layers_test holds the packages to their import order.
package layers_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/statenode/statenode/"

// layer returns a package's place from the top, or -1. A package imports only from further down, or from its own tree.
func layer(pkg string) int {
	return slices.IndexFunc([]string{
		"bench", "examples", "internal/e2e", "chaos", "cmd/statenode", "internal/clustertest", "internal/sabotage", "internal/recovery", "internal/node",
		"internal/httpapi", "internal/ui", "internal/coordinator", "loadbalancer", "internal/catalog", "internal/replica", "internal/consensus",
		"membership", "snapshot", "fsm", "internal/transport", "internal/storage",
		"internal/importer", "internal/load", "internal/console", "client", "api",
		"internal/faultdisk", "internal/spread", "internal/durable", "internal/notify", "internal/socket", "internal/ident", "internal/wire",
	}, func(top string) bool { return pkg == top || strings.HasPrefix(pkg, top+"/") })
}

func TestImportsOnlyGoDown(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(name)
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if below, ours := strings.CutPrefix(imported, module); ours {
				if checked++; layer(pkg) < 0 || layer(below) < layer(pkg) {
					t.Errorf("%s imports %s; see layer", name, below)
				}
			}
			if imported == "github.com/hashicorp/raft" && pkg != "internal/consensus" && pkg != "internal/storage" {
				t.Errorf("%s imports Raft; use internal/consensus", name)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
