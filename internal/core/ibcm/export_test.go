package ibcm

// RemoteEntries returns how many remote IDs and remote QPs the layer remembers.
func (l *Layer) RemoteEntries() int {
	n := 0
	for _, m := range l.managers {
		n += len(m.byRemoteID) + len(m.byRemoteQP)
	}
	return n
}
