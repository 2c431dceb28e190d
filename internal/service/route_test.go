package service

import "testing"

func TestRoute(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		route := must(r.Route("node1", "node2/hca1"))
		if !route.Arrives || route.End != "node2/hca1/1" || route.To != route.End || len(route.Hops) != 2 ||
			route.Hops[0].Out != "node1/hca0/1" || route.Hops[1].In != route.End {
			t.Errorf("the route is %+v", route)
		}
		route = must(r.Route("node1", "999"))
		if route.Arrives || route.To != "" || route.End != route.Hops[0].In || route.Why == "" {
			t.Errorf("the route to a LID that no port has is %+v", route)
		}
		_, err := r.Route("node1", "node3")
		wantError(t, err, "there is no place")
	})
}

func TestCheckRoutes(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		check := must(r.CheckRoutes())
		if check.HasFindings() || check.Pairs != 4*3 || check.LongestRoute != 2 {
			t.Errorf("a sound fabric gives %+v", check)
		}
		r.inject("link down", "node2/hca1")
		check = must(r.CheckRoutes())
		if check.UnreachablePairs != 2*3 || len(check.Unreachable) != 1 ||
			check.Unreachable[0].Place != "node2/hca1/1" {
			t.Errorf("a link that is down gives %+v", check)
		}
	})
}
