-- Leases URLs. It looks only at the head of each lane, so it never meets a queue that has to wait.

local RANKED_AT_ONCE = 5000

local function release(only, ending_by, holder)
    for _, crawl in ipairs(crawls(only)) do
        local leases, holders = name('leases', crawl), name('holders', crawl)
        for _, lease in ipairs(call('ZRANGEBYSCORE', leases, '-inf', ending_by)) do
            if not holder or call('HGET', holders, lease) == holder then
                local key, url = unpair(lease)
                local queue = load(crawl, key)
                call('ZREM', leases, lease)
                call('HDEL', holders, lease)
                line_up(queue, url, entry_of(queue, url))
                touch(queue).leased = queue.row.leased - 1
            end
        end
    end
    save()
end

local function lanes_within(given)
    local lanes = {}
    for _, crawl in ipairs(crawls(given.crawl)) do
        for _, lane in ipairs(call('ZRANGE', name('lanes', crawl), 0, -1)) do
            local priority, leased = string.match(lane, '(%S+) (%S+)')
            if tonumber(leased) < given.budget then
                local queues = name('lane', pair(crawl, lane))
                lanes[#lanes + 1] = {crawl = crawl, priority = tonumber(priority), queues = queues}
            end
        end
    end
    return lanes
end

local function in_turn(given)
    local ready = {}
    if given.key then
        for _, crawl in ipairs(crawls(given.crawl)) do
            local queue = load(crawl, given.key)
            ready[#ready + 1] = {
                crawl = crawl, key = queue.key, priority = queue.priority,
                at = ready_at(queue) or math.huge, turn = queue.row.turn,
            }
        end
    else
        for _, lane in ipairs(lanes_within(given)) do
            local heads = call(
                'ZRANGEBYSCORE', lane.queues, '-inf', now, 'WITHSCORES', 'LIMIT', 0, given.queues)
            for i = 1, #heads, 2 do
                ready[#ready + 1] = {
                    crawl = lane.crawl, key = string.sub(heads[i], 17), priority = lane.priority,
                    at = tonumber(heads[i + 1]), turn = tonumber(string.sub(heads[i], 1, 16)),
                }
            end
        end
    end
    table.sort(ready, function(one, other)
        if one.priority ~= other.priority then return one.priority > other.priority end
        if one.at ~= other.at then return one.at < other.at end
        if one.turn ~= other.turn then return one.turn < other.turn end
        return one.key < other.key
    end)
    return ready
end

local function serve(queue, room, given, urls)
    local later = string.format('(%014d', now + 1)
    local newly_due = call('ZRANGEBYLEX', queue.waiting, '-', later, 'LIMIT', 0, RANKED_AT_ONCE)
    for _, place in ipairs(newly_due) do
        call('ZREM', queue.waiting, place)
        line_up(queue, url_of(place), entry_of(queue, url_of(place)))
    end
    local row, first = touch(queue), call('ZPOPMIN', queue.due_urls, room)
    for i = 1, #first, 2 do
        local url = url_of(first[i])
        local lease = pair(queue.key, url)
        call('ZADD', name('leases', queue.crawl), now + given.lease, lease)
        if given.holder then call('HSET', name('holders', queue.crawl), lease, given.holder) end
        urls[#urls + 1] = described(queue, url)
        row.leased = row.leased + 1
    end
    row.served_at, row.turn = now, call('HINCRBY', name('state'), 'turn', 1)
end

function operations.take(given)
    local urls, served = {}, 0
    if operations.paused() then return urls end
    release(nil, now)
    for _, ready in ipairs(in_turn(given)) do
        if served == given.queues or #urls == given.urls then break end
        local queue = load(ready.crawl, ready.key)
        local room = most_leases(queue, given.budget) - queue.row.leased
        if room > 0 and (ready_at(queue) or math.huge) <= now then
            serve(queue, math.min(room, given.urls - #urls), given, urls)
            served = served + 1
        elseif not given.key then
            touch(queue) -- Its place dates from before a new default or policy.
        end
    end
    return urls
end

-- When the end of a lease first makes a queue ready, or `before` if none does sooner.
local function first_lapse(crawl, budget, before)
    local ended = {}
    for rank = 0, math.huge do
        local lease = call('ZRANGE', name('leases', crawl), rank, rank, 'WITHSCORES')
        if not lease[1] or tonumber(lease[2]) >= before then return before end
        local queue = load(crawl, (unpair(lease[1])))
        ended[queue] = (ended[queue] or 0) + 1
        if queue.row.leased - ended[queue] < most_leases(queue, budget) then
            before = math.min(before, math.max(tonumber(lease[2]), opens_at(queue)))
        end
    end
end

function operations.next_due(given)
    local first = math.huge
    for _, lane in ipairs(lanes_within(given)) do
        first = math.min(first, call('ZRANGE', lane.queues, 0, 0, 'WITHSCORES')[2])
    end
    for _, crawl in ipairs(crawls(given.crawl)) do
        first = first_lapse(crawl, given.budget, first)
    end
    -- A pause can end at any moment, and must not look like the end of the crawl.
    if first < math.huge then return math.max(first, operations.paused() and now + 1000 or 0) end
end

function operations.release(given)
    release(given.crawl, '+inf', given.holder)
end

function operations.stats(given)
    if given.key then
        release(given.crawl, now)
        local row = load(given.crawl, given.key).row
        local stats = totals(row)
        stats.leased = row.leased
        return stats
    end
    local stats = {leased = 0}
    for _, crawl in ipairs(crawls(given.crawl)) do
        local counts = call('HGETALL', name('crawl', crawl))
        for i = 1, #counts, 2 do stats[counts[i]] = (stats[counts[i]] or 0) + counts[i + 1] end
        stats.leased = stats.leased + call('ZCOUNT', name('leases', crawl), now + 1, '+inf')
    end
    return stats
end

-- A Redis that has come back empty must not look like a finished crawl.
if call('GET', prefix .. 'format') ~= format then return redis.error_reply('LOST frontier') end
-- Nor may one that has come back without this server's latest writes go unnoticed.
local server = ARGV[5]
local writes = tonumber(call('HGET', name('writes'), server)) or 0
if writes < tonumber(ARGV[6]) then return redis.error_reply('REWOUND frontier') end
-- The write's client may be on another server by now, and have written something newer.
if system_time > (tonumber(ARGV[8]) or math.huge) then return redis.error_reply('LATE write') end
local result = operations[operation](cmsgpack.unpack(ARGV[4]))
save()
if wrote then
    writes = call('HINCRBY', name('writes'), server, 1)
    if ARGV[7] ~= 'exact' then
        call('HSET', name('clock'), 'skew', system_time - now, 'written_at', now)
    end
end
return {writes, cmsgpack.pack(result), system_time}
