package trees

import (
	"testing"

	"gridms/test/namespace"
	"gridms/test/site"
)

func TestMain(m *testing.M) {
	namespace.Network.Enter() // for the gridftp transport
	site.Main(m)
}
