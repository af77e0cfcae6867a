package idle

// ShardWithoutTimer is Shard for as long as the scenario likes. If ending is set, the next release ends it.
func (t *Set[D]) ShardWithoutTimer(ending bool) {
	t.makeShards()
	if ending {
		t.sharding.Store(shardingEnds)
	} else {
		t.sharding.Store(sharded)
	}
}
