
-- Small values that a crawl's workers share.
--
-- values:CRAWL      hash        key -> value

function operations.swap_values(given)
    local values, held = name('values', given.crawl), {}
    for i, swap in ipairs(given.swaps) do
        held[i] = call('HGET', values, swap.key) or ''
        if held[i] ~= swap.new and (not swap.old or swap.old == held[i]) then
            call('HSET', values, swap.key, swap.new)
            held[i], wrote = swap.new, true
        end
    end
    return held
end

function operations.values(given)
    return call('HSCAN', name('values', given.crawl), given.cursor, 'COUNT', given.count)
end

function operations.delete_values(given)
    wrote = true
    return call('UNLINK', name('values', given.crawl))
end

