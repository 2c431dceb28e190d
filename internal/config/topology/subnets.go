package topology

// subnetSets tells which end ports some cables connect. Switches join their cables, and adapters and
// routers do not. It is a union-find forest, which maps an end port to another of its subnet.
type subnetSets map[*Port]*Port

// subnetsOf returns the subnets that some cables make.
func subnetsOf(cables []Cable) subnetSets {
	s := make(subnetSets, len(cables))
	for _, c := range cables {
		if a, b := s.of(c[0].Addressed()), s.of(c[1].Addressed()); a != b {
			s[a] = b
		}
	}
	return s
}

// of returns the port that stands for the subnet of an end port. One without a cable stands for itself.
func (s subnetSets) of(end *Port) *Port {
	root := end
	for s[root] != nil {
		root = s[root]
	}
	for end != root {
		next := s[end]
		s[end] = root
		end = next
	}
	return root
}
